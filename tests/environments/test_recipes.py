import codecs

import pytest

from stoker.core.torch_builds import Driver
from stoker.host.envs.hiding import hide
from stoker.host.envs.needs import needs, yielding_to
from stoker.host.envs.recipe import read_recipe, recipe_key
from stoker.host.envs.requirements import package_names
from stoker.host.sources import weights_source
from stoker.spec.errors import SpecError
from stoker.spec.project import parse_endpoint

L4 = Driver("550.54.14", ((8, 9),))
FILES = {
    "deps/main.txt": "-r base.txt\n-f ../house\n./libs/own[fast]\ndist/a-1.0.tar.gz ; os_name == 'posix'",
    "deps/base.txt": "numpy\n-c ../pins.txt",
    "pins.txt": "numpy<3",
    "house/b-1-py3-none-any.whl": "b",
    "libs/own/own.py": "own",
    "dist/a-1.0.tar.gz": "a",
    "conda/environment.yml": "dependencies:\n- ffmpeg\n- pip:\n  - -r more.txt",
    "conda/more.txt": "scipy",
    "tools/set up.sh": "true",
    "patches/one.diff": "",
    "uv.toml": "offline = true",
    "model.py": "code",
    "deps/unused.txt": "pandas",
}
SETTINGS = {
    "requirements": "deps/main.txt",
    "conda": "conda/environment.yml",
    "setup": (". 'tools/set up.sh' $FLAVOUR && cat patches/*.diff",),
}


@pytest.mark.parametrize("name", FILES)
def test_the_key_follows_the_files_that_are_named_and_no_others(site, name):
    edited = {
        **FILES,
        name: FILES[name] + ("\nno-cache = true" if name == "uv.toml" else "\n  - x" * ("yml" in name) or "\nx"),
    }
    before, after = (recipe_key(site.recipe(files, **SETTINGS)) for files in (FILES, edited))
    assert (before == after) == (name in ("model.py", "deps/unused.txt"))


@pytest.mark.parametrize(
    ("change", "is_same"),
    [
        ({"python": "3.10"}, False),
        ({"extra": "onnx"}, False),
        ({"setup": ()}, False),
        ({"driver": None}, False),
        ({"driver": Driver("580.65.06", ((8, 9),))}, False),
        ({"driver": Driver("550.54.14", ((7, 0),))}, False),
        ({"driver": Driver("570.124.06", ((8, 9), (8, 9)))}, True),
        ({"env": {"FLAVOUR": "fast"}}, False),
        ({"env": {"PIP_INDEX_URL": "http://127.0.0.1/simple"}}, False),
        ({"env": {"LOG_LEVEL": "debug"}}, True),
    ],
)
def test_the_key_follows_the_settings_that_change_the_result(site, change, is_same):
    before, after = (recipe_key(site.recipe(FILES, **{**SETTINGS, "driver": L4, **each})) for each in ({}, change))
    assert (before == after) == is_same


def test_includes_are_flattened_with_paths_from_the_project(site):
    read = read_recipe(site.recipe(FILES, **SETTINGS)).requirements
    assert read.wanted == ["scipy", "numpy", "./libs/own[fast]", "./dist/a-1.0.tar.gz ; os_name == 'posix'"]
    assert (read.constraints, read.options) == (["numpy<3"], [("find-links", "house")])


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("-e .", "./."),
        ("--editable=libs/own[fast]", "./libs/own[fast]"),
        ("-e libs", "./libs"),
        (".\\libs\\own", "./libs/own"),
        ("own @ file:libs/own", "own @ ./libs/own"),
        (
            "own[fast] @ file:///${PROJECT_ROOT}/libs/own ; os_name == 'posix'",
            "own[fast] @ ./libs/own ; os_name == 'posix'",
        ),
        ("-e git+https://${TOKEN}@example.com/a.git@v1#egg=a", "git+https://${TOKEN}@example.com/a.git@v1#egg=a"),
        ("a==1 \\\n  --hash=sha256:00  # via b", "a==1   --hash=sha256:00"),
    ],
)
def test_requirement_lines(site, line, wanted):
    assert read_recipe(site.recipe(FILES, requirements=(line,))).requirements.wanted == [wanted]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_files_as_editors_and_shells_save_them(site, encoding, ending):
    data = "# café\nnumpy==2.1\n\nscipy\n".replace("\n", ending).encode(encoding)
    assert read_recipe(site.recipe({"r.txt": data}, requirements="r.txt")).requirements.wanted == [
        "numpy==2.1",
        "scipy",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-r r.txt", "includes it in turn"),
        ("a\n\n-r pin.txt", "r.txt, line 3, names pin.txt, which is not in the project. Did you mean `pins.txt`"),
        ("-c ../pins.txt", "outside the project"),
        ("a @ file:///nowhere/work", "not on the server"),
        ("--index_url x", "Did you mean `--index-url`"),
        ("--index-url", "nothing after it"),
        ('-f "house', "not closed"),
        ("numpy=2.1", "`numpy=2.1`, which is not a requirement"),
        ("-r deps", "can't be read"),
        ("-r uv.toml", "not a requirements file"),
        (b"numpy\n" + codecs.BOM_UTF16_LE + "scipy".encode("utf-16-le"), "Save it as UTF-8"),
    ],
)
def test_mistakes_in_requirements(site, text, message):
    with pytest.raises(SpecError, match=message):
        recipe_key(site.recipe({**FILES, "r.txt": text}, requirements="r.txt"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dependencies: [a", "not valid YAML"),
        ("- numpy", "no list of `dependencies`"),
        ("dependencies: [{numpy: 2}]", "`dependencies` in e.yml must be a list"),
        ("dependencies: []\nchannels: one", "`channels` in e.yml must be a list"),
        ("dependencies: []\nvariables: [A]", "must map names to values"),
    ],
)
def test_mistakes_in_conda_files(site, text, message):
    with pytest.raises(SpecError, match=message):
        recipe_key(site.recipe({"e.yml": text}, conda="e.yml"))


def test_the_onnx_runtime_follows_the_driver_unless_the_user_names_one():
    assert package_names(needs("onnx", False)) == {"msgspec", "threadpoolctl", "onnxruntime"}
    assert package_names(needs("onnx", True)) == {"msgspec", "threadpoolctl", "onnxruntime-gpu"}
    for line in ("ONNXRuntime==1.19", "./dist/onnxruntime-1.19-py3-none-any.whl"):
        assert package_names(yielding_to(package_names([line]), needs("onnx", True))) == {"msgspec", "threadpoolctl"}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://me:p@ss@example.com/a@1", "at https://***@example.com/a@1"),
        ("git+https://token@example.com/a.git", "git+https://***@example.com/a.git"),
        ("https://example.com/t/tk-1/channel", "https://example.com/t/***/channel"),
        ("https://example.com/a.whl?v=1&X-Amz-Signature=abc", "https://example.com/a.whl?v=1&X-Amz-Signature=***"),
        ("1 hunter22", "1 ***"),
    ],
)
def test_credentials_are_hidden(text, shown):
    assert hide(text, ["hunter22", "1"]) == shown


def test_a_text_models_environment_leaves_out_the_audio_packages(tmp_path):
    (tmp_path / "config.json").write_text('{"architectures": ["BertForSequenceClassification"]}')

    def packages(**keys):
        source = weights_source(parse_endpoint({"model": "hf:a/b", **keys}), tmp_path)
        return " ".join(needs(source.extra, False, source.unneeded))

    assert ("transformers" in packages(), "soundfile" in packages()) == (True, False)
    assert "soundfile" in packages(task="speech-to-text")
