import sys

import pytest

from stoker.probes import dockerfile, environment, requirements
from stoker.spec.errors import SpecError
from tests.compat.conftest import expect

INDEX = "https://download.pytorch.org/whl"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


@pytest.mark.parametrize(
    ("text", "case"),
    [
        ("numpy", "L4 535 unknown"),
        ("Torch == 2.13.0 \\\n  --hash=sha256:00  # pinned", "L4 535 fails torch 2.13.0"),
        ("torch", "V100 580 fails torch 2.16.0, the newest"),
        ("torch>=2.1,<2.11", "V100 535 ok torch 2.10.0"),
        ("torch~=2.5.0", "V100 535 ok torch 2.5.1"),
        ("torch>=3", "V100 535 unknown"),
        ("torch==2.13.0+cu126", "V100 535 ok"),
        (f"--index-url {INDEX}/cu126\ntorch", "V100 535 ok torch 2.14.1+cu126"),
        (f"--extra-index-url {INDEX}/cu126\ntorch==2.13.0", "V100 535 ok"),
        (f"--extra-index-url {INDEX}/cu118\ntorch", "V100 535 fails torch 2.16.0"),
        (f"--extra-index-url {INDEX}/cu126\ntorch", "V100 535 unknown"),
        (f"--extra-index-url {INDEX}/cpu\ntorch", "L4 580 fails without CUDA"),
        (f"-i {INDEX}/cpu\ntorch==2.13.0\ncupy-cuda12x", "L4 535 ok"),
        (f"-f {INDEX}/torch_stable.html\ntorch==2.1.0", "T4 470 unknown"),
        ("-i https://me:hunter2@example.com/simple\ntorch==2.13.0", "L4 535 unknown an index or a folder of its own"),
        (f"torch @ {INDEX}/cu121/torch-2.3.0%2Bcu121-cp311-cp311-linux_x86_64.whl", "B200 580 fails 2.3.0+cu121"),
        ("./wheels/torch-2.5.1+cu118-cp311-cp311-linux_x86_64.whl\n-e .\nsix @ file:///gone/six", "K80 470 ok"),
        ("torch @ git+https://example.com/pytorch", "L4 535 unknown"),
        ("torch==${VERSION}", "L4 535 unknown"),
        ('torch==2.13.0; sys_platform == "darwin"\ntorch==2.5.1; sys_platform == "linux"', "L4 535 ok 2.5.1"),
        ('torch==2.13.0; platform_machine == "aarch64"\ntorch==2.5.1; platform_machine != "aarch64"', "GH200 580 ok"),
        ("torch\ntorchvision==0.20.1", "L4 535 ok torch 2.5.1"),
        ("torchvision<0.23", "L4 535 ok torch 2.7.1"),
        ("torch\nnvidia-cuda-runtime-cu12==12.4.127", "L4 535 ok torch 2.6.0"),
        ("torch\nvllm==0.6.3", "L4 535 unknown vllm may hold torch"),
        ("sentence-transformers", "L4 535 unknown only through sentence-transformers"),
        ("torch==2.0.1\nnvidia-cublas-cu12==12.1.3.1", "T4 470 ok"),
        ("nvidia-cublas-cu12==12.1.3.1\nnvidia-cuda-runtime-cu12==12.1.105", "T4 470 fails CUDA 12.1"),
        ("jax[cuda13]", "V100 580 fails"),
        ("tensorflow[and-cuda]==2.17.1", "T4 470 fails `tensorflow==2.14.*`"),
        ("tensorflow<2.15", "T4 470 ok Without `[and-cuda]`"),
        ("tensorflow-cpu", "T4 535 fails without CUDA"),
        ("torch\ntriton==2.1.0", "L4 535 unknown triton may hold torch"),
        ("torch\nsympy>=1.12\nnumpy==1.26.4", "L4 535 fails"),
        ("tensorflow\nkeras<3", "T4 470 unknown keras may hold TensorFlow"),
        ("torch==2.1.0\ntorch==2.13.0", "L4 535 unknown no release that meets"),
        ("./torch-2.13.0-cp312-cp312-linux_x86_64.whl ; os_name == 'posix'", "L4 535 unknown no version"),
        ("./torch-2.13.0-cp312-cp312-manylinux_2_28_x86_64.whl", "L4 535 fails"),
        (f"--extra-index-url {INDEX}/cu121\ntorch", "L4 535 fails newest torch of all indexes"),
        ("torch==2.5.1+cpu\nllama-cpp-python", "L4 535 unknown"),
        ("xgboost\nnvidia-nccl-cu13", "V100 580 unknown works without it"),
        ("cupy-cuda13x\nnvidia-nccl-cu13", "V100 580 fails cupy-cuda13x"),
        ("cupy-cuda12x", "L4 535 ok cupy-cuda12x is built for CUDA 12"),
        ("tensorflow==2.18.0", "B200 580 unknown TensorFlow built from source"),
        ("-r https://example.com/base.txt", "T4 535 unknown does not fetch"),
    ],
)
def test_requirements(tmp_path, text, case):
    expect(requirements.builds_in(write(tmp_path, {"requirements.txt": text})), case)


def test_includes_and_constraints_may_be_anywhere_and_may_loop(tmp_path):
    files = {"a/r.txt": "-r ../base.txt\n--constraint=c.txt", "base.txt": "torch\n-r a/r.txt", "a/c.txt": "torch<2.6"}
    expect(requirements.builds_in(write(tmp_path, files)), "L4 535 ok torch 2.5.1")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"r.txt": "numpy\ntorch=2.1"}, r"r.txt:2 has `torch=2.1`, which is not a requirement"),
        ({"r.txt": "-r gone.txt"}, "gone.txt does not exist"),
        ({"r.txt": "#" * (3 << 20)}, "limit of 2 MiB"),
        ({"pyproject.toml": "[project]"}, "uv export"),
    ],
)
def test_requirements_that_cannot_be_read(tmp_path, files, words):
    with pytest.raises(SpecError, match=words):
        requirements.builds_in(write(tmp_path, files))


OLD, NEW = "FROM nvidia/cuda:11.8.0-runtime-ubuntu22.04\n", "FROM nvidia/cuda:13.0.0-runtime-ubuntu24.04\n"
BARE = "FROM python:3.12\n"
TORCH = "FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime\n"


@pytest.mark.parametrize(
    ("text", "case"),
    [
        (OLD, "T4 520 ok"),
        (OLD + "RUN pip install torch==2.13.0", "L4 535 fails torch 2.13.0"),
        (OLD + "RUN pip install torch==2.8.0", "RTX5090 570 ok"),
        (OLD + "RUN pip install torch", "L4 535 fails torch 2.14.1"),
        (NEW + f"RUN pip3 install torch --index-url {INDEX}/cu126", "V100 580 ok"),
        (NEW + "RUN pip install torch==2.5.1", "RTX4090 550 fails won't start it"),
        (NEW + "RUN pip install torch==2.13.0", "L4 535 unknown forward"),
        ("FROM python:3.9-slim\nRUN python -m pip install --no-cache-dir -U pip 'torch>=2'", "V100 535 ok 2.8.0"),
        ("FROM python:3.12\nRUN true && \\\n# why\n\n  pip install \\\n torch==2.13.0 >/dev/null 2>&1", "L4 535 fails"),
        ("# escape=`\nFROM python:3.12\nRUN pip install `\n torch==2.13.0", "L4 535 fails"),
        ("FROM python:3.12\nRUN <<EOF\nset -e # don't\npip install torch==2.13.0\nEOF\nCMD x", "L4 535 fails"),
        ('FROM python:3.12\nRUN ["/bin/sh", "-c", "pip install torch==2.13.0"]', "L4 535 fails"),
        ("FROM python:3.12\nRUN echo pip install torch==2.13.0", "L4 535 unknown"),
        ("FROM python:3.12\nRUN uv pip install torch==2.13.0 --torch-backend=cu126", "L4 535 ok"),
        (f"FROM python:3.12\nENV PIP_INDEX_URL {INDEX}/cu126\nRUN pip install torch", "L4 535 ok"),
        (
            (
                "ARG V=12.6\nFROM --platform=linux/amd64 nvidia/cuda:${V}.3-base\nARG V\nARG T=2.13.0\n"
                f"RUN pip install torch==$T -i {INDEX}/cu${{V//./}}"
            ),
            "V100 560 ok 2.13.0+cu126",
        ),
        ("ARG CUDA_VERSION=13.0.0\nFROM python:3.12\nARG CUDA_VERSION\nRUN pip install torch==2.5.1", "L4 535 ok"),
        ("ARG BASE\nFROM $BASE", "L4 535 unknown no default"),
        (NEW.strip() + " AS tools\nRUN pip install torch\n" + OLD + "COPY --from=tools /bin/x /bin/", "V100 535 ok"),
        ("FROM python:3.12 AS A\nRUN pip install torch==2.13.0\nFROM a\nRUN ls", "L4 535 fails"),
        ("FROM python:3.12\nRUN pip install torch\nFROM python:3.12\nCOPY --from=0 /opt/venv /v", "L4 535 fails"),
        (OLD + "WORKDIR /app\nCOPY deps/*.txt ./\nRUN pip install -r gpu.txt", "L4 535 fails torch 2.13.0"),
        (OLD + "COPY . /src\nRUN cd /src/deps; pip install -r gpu.txt", "L4 535 fails"),
        (OLD + "COPY deps/gpu.txt /tmp/r.txt\nRUN pip install -r/tmp/r.txt", "L4 535 fails"),
        (OLD + "RUN --mount=type=bind,source=deps,target=/d pip install -r /d/gpu.txt", "L4 535 fails"),
        (OLD + "RUN pip install -r gone.txt", "L4 535 unknown gone.txt"),
        (OLD + 'RUN if [ "$A" ]; then pip install torch==2.13.0; else pip install torch==2.5.1; fi', "L4 535 unknown"),
        (OLD + "RUN if true; then ls; fi; pip install torch==2.13.0 || exit 1", "L4 535 fails"),
        (OLD + "COPY deps .\nRUN uv pip sync\xa0--system gpu.txt", "L4 535 fails"),
        (OLD + "RUN uv sync", "L4 535 unknown `uv sync`"),
        (OLD + "RUN conda install -y pytorch pytorch-cuda=12.1 -c pytorch", "T4 520 fails"),
        (OLD + "RUN pip install torch==2.5.1 && pip install torch torchvision", "L4 535 ok 2.5.1"),
        (OLD + "RUN pip install tensorflow==2.14.0", "T4 535 ok"),
        (OLD + "RUN pip install tensorflow==2.18.0", "T4 535 unknown tensorflow[and-cuda]"),
        (
            OLD + "RUN pip install torch==2.5.1\nRUN TORCH_CUDA_ARCH_LIST='8.0' pip install .",
            "T4 535 unknown ARCH_LIST",
        ),
        (TORCH + "RUN pip install 'torch>=2' timm", "V100 535 ok"),
        (TORCH + "RUN pip install --upgrade torch", "V100 535 fails 2.16.0"),
        ("FROM nvcr.io/nvidia/pytorch:24.06-py3\nRUN pip install torch", "V100 555 ok"),
        ("FROM acme/base\nRUN pip install torch", "V100 555 unknown may have a torch already"),
        (BARE + "RUN ./setup.sh\nRUN pip install torch", "L4 535 unknown may have a torch already"),
        (BARE + "RUN bash Miniconda3.sh -b && chmod +x run.sh && pip install torch", "L4 535 fails"),
        (BARE + "RUN conda env create -f e.yml\nRUN pip install torch", "L4 535 unknown"),
        (BARE + "RUN pip install torch\nRUN bash -e scripts/deps.sh", "L4 535 unknown deps.sh"),
        (BARE + "RUN pip install torch\nRUN pip install -e .", "L4 535 unknown `pip install .`"),
        (BARE + "RUN pip install torch git+https://me:hunter2@example.com/x", "L4 535 unknown https://...@example"),
        (BARE + "RUN pip install torch\nRUN pip install --no-deps .", "L4 535 fails"),
        (BARE + "RUN pip install torch==2.13.0\nRUN pip install .", "L4 535 fails"),
        (BARE + "RUN pip install .\nRUN pip install torch==2.13.0", "L4 535 fails"),
        (BARE + "RUN pip install torch==2.13.0\nRUN pip install -r gone.txt", "L4 535 unknown gone.txt"),
        (BARE + "RUN pip install torch\nRUN pip install vllm==0.6.3", "L4 535 unknown vllm may replace torch"),
        (TORCH + "RUN pip install -e . && ./fetch.sh", "B200 580 fails"),
        (TORCH + "RUN pip install xformers", "L4 535 unknown xformers"),
        (TORCH + "RUN pip install --no-deps xformers", "L4 535 ok"),
        (BARE + f"RUN pip config set global.index-url {INDEX}/cu121 && pip install torch", "L4 535 ok 2.5.1+cu121"),
        (BARE + "COPY pip.conf /etc/\nRUN pip install torch", "L4 535 unknown index"),
        (OLD + "RUN uv venv --python 3.9 && uv pip install torch", "L4 535 ok 2.8.0"),
        (OLD + "RUN conda create -n x python=3.8 && conda run -n x pip install torch", "L4 535 ok 2.4.1"),
        (BARE + "RUN [ $A ] && V=torch==2.5.1 || V=torch; pip install $V", "L4 535 unknown shell chooses"),
        (BARE + "RUN pip install torch==2.5.1+cpu\nRUN pip install cupy-cuda12x", "L4 535 ok"),
        (OLD + "RUN pip install torch==2.5.1+cpu\nRUN pip install faster-whisper", "L4 535 ok"),
        (OLD + "RUN pip install torch==2.5.1+cpu", "L4 535 fails without CUDA"),
        ("FROM a\nENV A=aaaaaaaa\n" + "ENV A=$A$A$A$A\n" * 40 + "RUN pip install 'x", "L4 535 unknown"),
    ],
)
def test_dockerfiles(tmp_path, text, case):
    expect(dockerfile.builds_in(write(tmp_path, {"Dockerfile": text, "deps/gpu.txt": "torch==2.13.0"})), case)


def test_a_dockerfile_is_given_its_bases_variables(tmp_path):
    path = write(tmp_path, {"Dockerfile": "FROM acme/base:2"})
    expect(dockerfile.builds_in(path, {"acme/base:2": {"CUDA_VERSION": "13.0"}}.get), "V100 580 fails")


SITE = "lib/python3.12/site-packages"
TENSORFLOW = "[('cuda_compute_capabilities', ['sm_60', 'sm_80', 'compute_90']), ('cuda_version', '12.5.1')]"


def torch_saying(version, cuda):
    return {f"{SITE}/torch/version.py": f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\n"}


@pytest.mark.parametrize(
    ("files", "case"),
    [
        (torch_saying("2.11.0+cu128", "12.8"), "V100 570 fails no code"),
        (torch_saying("2.11.0", "12.8"), "V100 570 ok"),
        (torch_saying("2.13.0+cpu", None), "L4 580 fails without CUDA"),
        (torch_saying("2.13.0+cpu", None) | {f"{SITE}/onnxruntime_gpu-1.21.0.dist-info/RECORD": ""}, "L4 580 unknown"),
        ({f"{SITE}/tensorflow/python/platform/build_info.py": TENSORFLOW}, "T4 555 fails no code"),
        ({f"{SITE}/tensorflow/python/platform/build_info.py": TENSORFLOW}, "H100 535 ok"),
        ({f"{SITE}/tensorflow/python/platform/build_info.py": TENSORFLOW}, "B200 570 ok only PTX"),
        ({f"{SITE}/cupy_cuda13x-14.0.0.dist-info/RECORD": ""}, "L4 570 fails"),
        ({f"{SITE}/x.py": "", "conda-meta/cuda-version-12.4-h0.json": ""}, "T4 470 fails"),
    ],
)
def test_environments(tmp_path, files, case):
    write(tmp_path, files)
    expect(environment.builds_in(tmp_path), case)


def test_a_python_is_asked_where_it_looks_and_imports_nothing(tmp_path, monkeypatch):
    write(tmp_path, torch_saying("2.13.0+cu130", "13.0") | {f"{SITE}/torch/__init__.py": "raise SystemExit(1)"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / SITE))
    (tmp_path / "project").mkdir()
    (tmp_path / "project/json.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path / "project")
    expect(environment.builds_in(sys.executable), "L4 535 fails 2.13.0+cu130")
