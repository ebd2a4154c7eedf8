"""Checks tokenizers both ways on real vocabularies: llama.cpp's ids against transformers', and the converter's keys.

Arguments name the checks to run, such as llama-spm or hub.
"""

import base64
import itertools
import json
import random
import shutil
import sys
import unicodedata
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from scripts.lib import families, llamacpp, models, small_tokenizers, vocabularies
from scripts.lib.tools import ROOT, expect, modelfs, run, scratch
from scripts.lib.variants import VARIANTS
from scripts.lib.vocabularies import PREFIX, export, export_keys

SAMPLES = [
    "Hello, world! I've been told they'RE here; we'll see. camelCase HTTPServer a/b/\n/c",
    "  two  spaces   3 and\t\ttabs \n\n\r\n lines  \n",
    "1 12 123 1234 12345  678 3.14159 1,000,000 ٣٤٥ ½ x2",
    "naïve café ﬁ Tiếng Việt nhiều nghiệm việc hợp हिन्दी भाषा ภาษาไทย مرحبا بالعالم",
    "我想在apple工作1314151天～ こんにちは 한국어 нещо на Български កាន់តែពិសេស",
    "🚀 😶\u200d🌫️ 🦙🦙 \x7f\u00a0 <|im_ [PAD277] <0x41> ▁",
]
# The family in which each real vocabulary goes back to GGUF.
REAL = {
    "gpt-2": "gpt2",
    "llama-bpe": "llama3",
    "qwen2": "qwen2",
    "qwen35": "qwen3",
    "refact": "llama",
    "starcoder": "llama",
    "command-r": "llama",
    "mpt": "llama",
    "llama-spm": "llama",
    "phi-3": "phi3",
    "gemma-4": "gemma4",
}
DIFFERING = {
    "llama-spm": ("scores",),  # the converter has none without a tokenizer.model
    "qwen35": ("pre",),  # this is Qwen2's vocabulary, which the converter goes by, with another pattern
    "mpt": ("pre",),  # gpt-2, which llama.cpp treats alike
}


def varied_texts() -> list[str]:
    """In NFC, since llama.cpp does not normalize for a BPE."""
    sources = [(ROOT / name).read_text() for name in ("LICENSE", "formats/formats.go", "docs/architecture.md")]
    pool, rng = " ".join(SAMPLES) + sources[1], random.Random(0)
    cuttings = ["".join(pool[rng.randrange(len(pool)) :][: rng.randint(1, 9)] for _ in range(12)) for _ in range(200)]
    runs = [f"a{space * count}b" for space in " \n\t" for count in range(1, 70)]
    return [unicodedata.normalize("NFC", text) for text in (*SAMPLES, *sources, *cuttings, *runs)]


TEXTS = varied_texts()
# For the patterns in which llama.cpp takes no combining mark for part of a word.
UNMARKED = ["".join(c for c in text if unicodedata.category(c)[0] != "M") for text in TEXTS]


def same_ids(
    claim: str, model: Path, folder: Path, loader: Any = transformers.AutoTokenizer, texts: list[str] = TEXTS
) -> None:
    """Tokenizes all texts at once, with the last token between them, and then added tokens as a chat has them."""
    tokenizer = loader.from_pretrained(folder)
    text = (tokenizer.eos_token or "<|endoftext|>").join(texts)
    special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    text += "".join(f"{token}\nthe {token} end" for token in special[:20])
    with scratch() as work:
        ours, theirs = vocabularies.llama_ids(model, text, work), tokenizer.encode(text)
    for at, (a, b) in enumerate(itertools.zip_longest(ours, theirs)):
        if a != b:
            for ids in (ours, theirs):
                print(tokenizer.convert_ids_to_tokens(ids[max(at - 3, 0) : at + 5]))
            break
    expect(ours == theirs, f"{claim}: llama.cpp and transformers agree on {len(ours)} ids")


def pack(folder: Path) -> Path:
    out = folder.with_name(folder.name + "-ours.gguf")
    modelfs("pack", folder, out)
    return out


def pack_as(family: str, folder: Path, size: int) -> Path:
    families.save_random(folder, VARIANTS[family], size)
    return pack(folder)


def same_keys(claim: str, ours: Path, folder: Path, but: tuple[str, ...] = ()) -> None:
    theirs = ours.with_name("converter.gguf")
    converter = llamacpp.source(llamacpp.NEWER_SOURCE) / "convert_hf_to_gguf.py"
    run(sys.executable, converter, folder, "--vocab-only", "--outfile", theirs)
    got, want = vocabularies.keys(ours), vocabularies.keys(theirs)
    differing = {key.removeprefix(PREFIX) for key in got | want if got.get(key) != want.get(key)} - {"general.name"}
    expect(differing == set(but), f"{claim}: the keys are the converter's but for {sorted(differing)}")


def real_vocabulary(name: str, work: Path) -> None:
    keys = vocabularies.keys(vocabularies.real(name))
    folder = export_keys(keys, work / name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    # Qwen3.5's cases with combining marks were recorded without its normalizer.
    cases = [(text, ids) for text, ids in vocabularies.recorded(name) if unicodedata.is_normalized("NFC", text)]
    same = all(tokenizer.encode(text, add_special_tokens=False) == ids for text, ids in cases)
    expect(cases and same, f"{name}, hf/: gives the {len(cases)} recorded results of the original tokenizer")
    texts = [text for text in TEXTS if "▁" not in text]
    decoded = tokenizer.batch_decode(tokenizer(texts, add_special_tokens=False).input_ids)
    expect(decoded == texts, f"{name}, hf/: decodes what it encodes")
    same_ids(f"{name}, hf/", vocabularies.real(name), folder)

    ours = pack_as(REAL[name], folder, len(keys[PREFIX + "tokens"]))
    same_ids(f"{name}, GGUF", ours, folder)
    if name != "phi-3":  # the converter needs its tokenizer.model
        same_keys(name, ours, folder, DIFFERING.get(name, ()))


def tokenizer_model(work: Path) -> None:
    keys = vocabularies.keys(vocabularies.real("llama-spm"))
    folder = work / "llama2"
    folder.mkdir()
    (folder / "tokenizer.model").write_bytes(vocabularies.as_sentencepiece(keys))
    ours = pack_as("llama", folder, 32004)
    same_keys("tokenizer.model", ours, folder)
    reference = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    exported = tokenizers.Tokenizer.from_file(str(export(ours, work / "exported") / "tokenizer.json"))
    same = all(exported.encode(text).ids == reference.encode(text, add_bos=True) for text in TEXTS)
    expect(same, "tokenizer.model: hf/ of its GGUF gives SentencePiece's ids")


def gemma3(work: Path) -> None:
    """Gemma 3 has Gemma 4's pieces. transformers 5 saves them without a tokenizer.model."""
    folder = export_keys(vocabularies.keys(vocabularies.real("gemma-4")), work / "gemma3")
    ours = pack_as("gemma3", folder, 262208)
    same_ids("Gemma 3 from tokenizer.json, GGUF", ours, folder)
    same_ids("Gemma 3, hf/", ours, export(ours, work / "exported"))


def other_pipeline(pre: str, work: Path) -> None:
    """llama.cpp comes with no vocabulary for these, so they split text for Llama 3's."""
    keys = vocabularies.keys(vocabularies.real("llama-bpe"))
    folder = export_keys(keys, work / "original")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.pre_tokenizer = small_tokenizers.pipeline(pre).pre_tokenizer
    tokenizer.model.ignore_merges = pre == "tekken"
    tokenizer.save(str(folder / "tokenizer.json"))
    ours = pack_as("llama", folder, tokenizer.get_vocab_size())
    expect(vocabularies.keys(ours)[PREFIX + "pre"] == pre, f"{pre} is recognized")
    texts = TEXTS if pre == "deepseek-v3" else UNMARKED
    same_ids(f"{pre}, GGUF", ours, folder, texts=texts)
    back = export(ours, work / "exported")
    same_ids(f"{pre}, hf/", ours, back, texts=texts)
    exported = tokenizers.Tokenizer.from_file(str(back / "tokenizer.json"))
    same = all(exported.encode(text).ids == tokenizer.encode(text).ids for text in TEXTS)
    expect(same, f"{pre}: hf/ of its GGUF gives the original's ids")


def kimi(work: Path) -> None:
    """Qwen's vocabulary came from tiktoken as Kimi's does, and has the merges that the converter derives."""
    keys = vocabularies.keys(vocabularies.real("qwen2"))
    tokens = keys[PREFIX + "tokens"][: keys[PREFIX + "tokens"].index("<|endoftext|>")]
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    folder = work / "kimi"
    folder.mkdir()
    encoded = (base64.b64encode(bytes(map(byte_of.__getitem__, token))).decode() for token in tokens)
    (folder / "tiktoken.model").write_text("".join(f"{token} {rank}\n" for rank, token in enumerate(encoded)))
    source = (llamacpp.source(llamacpp.NEWER_SOURCE) / "src/unicode.cpp").read_text()
    pattern = next(line.removeprefix("// ") for line in source.splitlines() if line.startswith(r"// [\p{Han}]+|"))
    (folder / "tokenization_kimi.py").write_text(f'pat_str = r"""{pattern}"""\n')
    added = {len(tokens) + i: {"content": text, "special": True} for i, text in enumerate(("[BOS]", "[EOS]"))}
    config = {"added_tokens_decoder": added, "bos_token": "[BOS]", "eos_token": "[EOS]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    ours = pack_as("llama", folder, len(tokens) + 256)
    expect(vocabularies.keys(ours)[PREFIX + "merges"] == keys[PREFIX + "merges"], "tiktoken.model: the merges")
    plain = [text.lower() for text in UNMARKED]  # llama.cpp's own code for Kimi's pattern does not split at capitals
    same_ids("Kimi, hf/", ours, export(ours, work / "exported"), texts=plain)


def hub(work: Path) -> None:
    as_saved = transformers.PreTrainedTokenizerFast  # SmolLM2's class would drop the splitting of digits
    for repository in (models.SMOLLM, models.GPT2):
        folder = shutil.copytree(models.download(repository), work / repository.split("/")[1])
        ours = pack(folder)
        same_keys(repository, ours, folder)
        same_ids(f"{repository}, GGUF", ours, folder, as_saved)
        same_ids(f"{repository}, hf/", ours, export(ours, work / f"{folder.name}-exported"), as_saved)
    (folder / "tokenizer.json").unlink()
    ours.unlink()
    same_keys("vocab.json and merges.txt", pack(folder), folder)


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    checks: dict[str, Callable[[Path], None]] = {name: partial(real_vocabulary, name) for name in REAL}
    checks |= {pre: partial(other_pipeline, pre) for pre in ("gpt-4o", "tekken", "deepseek-v3")}
    checks |= {check.__name__: check for check in (tokenizer_model, gemma3, kimi, hub)}
    for name in sys.argv[1:] or checks:
        with scratch() as work:
            checks[name](work)


if __name__ == "__main__":
    main()
