"""Every case, in the order in which they start."""

import ast
from dataclasses import dataclass
from pathlib import Path

from kit import ROOT, sizes

CUDA_TESTS = ROOT / "test/Python/torch/test_cuda_tensors.py"
LIBRARIES = "cudnn,cufft,cusolver"
PEERS = ("eager", "compiled", "by-hand")


@dataclass(frozen=True)
class Case:
    group: str
    subject: str
    #: "vmesh", one of PEERS, or "generated", which is vmesh without LIBRARIES.
    engine: str = "vmesh"

    def __str__(self) -> str:
        return f"{self.group}/{self.subject}/{self.engine}"

    @property
    def is_peer(self) -> bool:
        return self.engine in PEERS

    @property
    def is_timed(self) -> bool:
        return self.group in ("jobs", "memory", "compute")

    @property
    def is_large(self) -> bool:
        """Whether it holds so much of the card's memory that two should not run at once."""
        return self.group == "memory"

    @property
    def environment(self) -> dict[str, str]:
        return {"VMESH_CUDA_WITHOUT": LIBRARIES if self.engine == "generated" else ""}

    def can_follow(self, other: "Case") -> bool:
        """In one process. The tests expect PyTorch's settings as they are at its start."""
        return self.environment == other.environment and (
            self.group != "tests" or other.group == "tests"
        )

    def matches(self, pattern: str) -> bool:
        return f"/{pattern.strip('/')}/" in f"/{self}/"


def peers_of(job: str) -> tuple[str, ...]:
    return PEERS if job in sizes.BY_HAND else PEERS[:2]


def _defined_in(path: Path, prefixes: tuple[str, ...]) -> list[str]:
    """Importing the file would import PyTorch."""
    nodes = ast.parse(path.read_text()).body
    names = (node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return [name for name in names if name.startswith(prefixes)]


def list_cases(programs: Path) -> list[Case]:
    """`programs` has a folder for each stored program."""
    checks = [x.removeprefix("check_") for x in _defined_in(ROOT / "kit/smoke.py", ("check_",))]
    attentions = [name for name in sizes.COMPUTE_BOUND if name.startswith("attention")]
    jobs = [Case("jobs", job, engine) for job in sizes.JOBS for engine in ("vmesh", *peers_of(job))]
    return [
        *(Case("smoke", check, engine) for engine in ("vmesh", "generated") for check in checks),
        Case("memory", "copy", "eager"),
        *(Case("memory", name) for name in sizes.MEMORY_BOUND),
        # The longest start early, so that the others fill the time.
        *sorted(jobs, key=lambda case: case.engine != "compiled"),
        *(Case("compute", name, e) for name in sizes.COMPUTE_BOUND for e in ("vmesh", "eager")),
        *(Case("jobs", job, "generated") for job in sizes.JOBS),
        *(Case("compute", name, "generated") for name in attentions),
        *(Case("tests", test) for test in _defined_in(CUDA_TESTS, ("test_", "Test"))),
        *(Case("programs", path.parent.name) for path in sorted(programs.glob("*/case.txt"))),
    ]
