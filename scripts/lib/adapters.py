"""PEFT, as its users run it."""

from pathlib import Path
from typing import Any

import peft
import transformers


def merge_and_save(base: Path, adapter: Path, out: Path) -> None:
    model: Any = peft.PeftModel.from_pretrained(transformers.AutoModelForCausalLM.from_pretrained(base), adapter)
    model.merge_and_unload().save_pretrained(out)
