"""An imatrix for SmolLM2, and the KL divergence of its quantizations, each on a text of its own."""

import re
from pathlib import Path
from pydoc_data.topics import topics

from scripts.lib.models import SMOLLM, cached, real_gguf
from scripts.lib.tools import RELEASED, ROOT, Arg, llama, run, scratch

CONTEXT = "512"
EXCERPT = 1500  # characters of each part, so that a few chunks are varied


def run_on_text(tool: str, parts: list[str], chunks: int, *args: Arg) -> None:
    with scratch() as work:
        text = work / "text.txt"
        text.write_text("\n".join(part[:EXCERPT] for part in parts))
        llama(tool, "-m", real_gguf(SMOLLM, "f16"), "-f", text, "-c", CONTEXT, "--chunks", str(chunks), *args)


def smollm_imatrix() -> Path:
    """Measured by llama-imatrix on the language reference that comes with Python."""
    parts = [topics[name] for name in sorted(topics)]
    return cached(
        "SmolLM2-135M-Instruct-pydoc.imatrix.gguf",
        lambda out: run_on_text("llama-imatrix", parts, 8, "--no-ppl", "-o", out),
    )


def smollm_divergence(model: Path) -> tuple[float, float]:
    """The mean KL divergence from the F16 model on the released manual, and its standard error."""
    pages = run("git", "-C", ROOT, "ls-tree", "--name-only", RELEASED, "docs/").split()
    parts = [run("git", "-C", ROOT, "show", f"{RELEASED}:{page}") for page in pages if page.endswith(".md")]
    logits = cached(
        f"SmolLM2-135M-Instruct-docs-{RELEASED}.logits",
        lambda out: run_on_text("llama-perplexity", parts, 6, "--kl-divergence-base", out),
    )
    report = llama("llama-perplexity", "-m", model, "-c", CONTEXT, "--kl-divergence-base", logits, "--kl-divergence")
    ((mean, error),) = re.findall(r"Mean\s+KLD:\s+(\S+) ±\s+(\S+)", report)
    return float(mean), float(error)
