"""A model for the tests of hosts elsewhere. It takes memory of the stand-in driver, and fails or dies when told to."""

MODEL = """
import ctypes, os

class Model:
    def load(self, path):
        print("loading")
        if reason := os.environ.get("BROKEN"):
            raise (MemoryError if "memory" in reason else ValueError)(reason)

    def to(self, device):
        if usage := os.environ.get("STANDIN_USAGE"):
            cuda = ctypes.CDLL("libcuda.so.1")
            cuda.cuInit(0)
            cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
            with open(f"{usage}/{os.getpid()}", "w") as file:
                file.write(os.environ["CUDA_VISIBLE_DEVICES"] + " 1000")

    def predict(self, instances):
        if instances == ["die"]:
            os._exit(3)
        return [os.environ.get(str(each), each) for each in instances]
"""
