"""Find the GGUF file for a model's name, downloading and converting it the first time."""

import json
import sys
from pathlib import Path

from filelock import FileLock

from evalkit._util.files import home
from evalkit.models.choice import LOCAL_JUDGE
from evalkit.records import BadInputError

CONVERTED = ".evalkit.gguf"
"""The ending of files converted here, which are served with evalkit's own chat template."""


def gguf_file(model: str) -> Path:
    """`model` is a GGUF file, or a hub repository with an optional `:PART_OF_A_FILE_NAME`."""
    if model == "local":
        model = LOCAL_JUDGE
    if model.lower().endswith(".gguf") and ":" not in model[2:]:
        if not (path := Path(model).expanduser()).is_file():
            raise BadInputError(f"{model}: no such GGUF file")
        return path
    target = home("models") / (model.replace("/", "--").replace(":", "--") + CONVERTED)
    with FileLock(target.with_suffix(".lock")):
        return target if target.exists() else _fetch(model, target)


def _fetch(model: str, target: Path) -> Path:
    import huggingface_hub as hub

    repository, _, part = model.partition(":")
    try:
        if chosen := choose_gguf(hub.list_repo_files(repository), part):
            return Path(hub.snapshot_download(repository, allow_patterns=chosen)) / chosen[0]
        if part:
            raise BadInputError(f"{repository} has no GGUF file with {part!r} in its name")
        _convert(repository, target)
    except BadInputError:
        raise
    except Exception as error:  # the hub client raises its transport's errors as well as its own
        cause = str(error).strip().partition("\n")[0]
        raise BadInputError(
            f"cannot get the model {model!r} from huggingface.co ({cause}). With no OPENAI_API_KEY or "
            "OPENAI_BASE_URL, --model is a GGUF file or a hub repository."
        ) from None
    return target


def choose_gguf(files: list[str], part: str) -> list[str]:
    """The files (several when it is sharded) of the model that `part` names, by default a 4-bit one."""
    models = sorted(
        f for f in files if f.endswith(".gguf") and "mmproj" not in f and part.lower() in f.lower()
    )
    if not models:
        return []
    best = min(models, key=lambda name: ("q4_k_m" not in name.lower(), "q4" not in name.lower()))
    stem, sharded, _ = best.partition("-00001-of-")
    return [name for name in models if name.startswith(f"{stem}-0")] if sharded else [best]


def _convert(repository: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download, list_repo_files

    from evalkit.models.local.convert import convert, pre_tokenizer

    described = [Path(hf_hub_download(repository, name)) for name in ("config.json", "tokenizer.json")]
    if not pre_tokenizer(*(json.loads(file.read_bytes()) for file in described)):
        raise BadInputError(
            f"{repository} has no GGUF file, and evalkit converts only the layouts of SmolLM2 and "
            "SmolLM3; name a GGUF repository of the same model"
        )
    print(f"Fetching {repository} and converting it to 4 bits; this happens once.", file=sys.stderr)
    for name in list_repo_files(repository):
        if name.endswith(".safetensors") and "/" not in name:
            hf_hub_download(repository, name)
    draft = target.with_suffix(".part")
    convert(described[0].parent, draft)
    draft.replace(target)
