"""Models by name, for ``synth``, ``probe``, protocols and the model observer."""

import hashlib
import importlib
import inspect
import pkgutil
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

import torch
from torch import nn

from metamerlab.errors import InputError
from metamerlab.registry import OWN, POOLED, UNPOOLED, find_kind
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.models.module import ModuleModel, check_model, own_limits, users_code
from metamerlab.stimuli.windows import Windows

_LOADING = threading.Lock()


def load_model(
    name: str,
    shape: tuple[int, int],
    *,
    color: bool = False,
    windows: Windows | None = None,
    layers: Sequence[str] = (),
    folder: Path = Path(),
    options: Mapping[str, object] | None = None,
) -> PoolingModel:
    """The checked model that a name stands for. This runs the code that it names.

    Parameters
    ----------
    name
        One in the registry, ``FILE.py:ATTRIBUTE`` or ``PACKAGE.MODULE:ATTRIBUTE``. The attribute is
        a torch module, or a class or function that makes one. That is passed whichever of
        ``shape``, ``color`` and ``windows`` it takes. One in the registry may also take ``name``
        and ``folder``, and in ``NAME:TEXT`` the text is its first argument. A `PoolingModel` class
        in the registry is called with the windows, or else the shape, and ``color``.
    shape, color
        Of the images.
    windows
        For a model that pools.
    layers
        Of the module, to use in place of its output.
    folder
        Where files and modules are looked for first.
    options
        Further keywords for a constructor in the registry.
    """
    kind = find_kind(name, pooled=windows is not None)
    ours = None if kind is OWN else pkgutil.resolve_name(kind.constructor)
    if isinstance(ours, type) and issubclass(ours, PoolingModel):
        model = ours(windows or shape, color=color, **options or {})  # type: ignore[arg-type]
        if layers:
            raise InputError(f"The {name} model has no layers. Leave out --layer.")
    else:
        short, _, text = name.partition(":")
        offered: dict[str, object] = {"shape": shape, "color": color}
        if ours:
            offered |= {"name": short, "folder": folder, **(options or {})}
        try:
            with _LOADING, torch.random.fork_rng([]):
                maker = ours or _attribute(name, folder)
                # Random weights are then the same in every run and on every worker.
                torch.default_generator.manual_seed(0)
                module = _make(maker, [text] if ours and text else [], offered, windows)
            model = _checked(module, windows or shape, color, layers)
        except InputError as error:
            raise InputError(f"Model {name}: {error}") from error
    model.limits = kind.limits or own_limits(model)
    return model


def _checked(
    made: nn.Module, field: Windows | tuple[int, int], color: bool, layers: Sequence[str]
) -> PoolingModel:
    if not isinstance(made, PoolingModel):
        return ModuleModel(made, field, color=color, layers=layers)
    if layers:
        raise InputError("it has no layers. Leave out --layer.")
    shape = field.shape if isinstance(field, Windows) else field
    if (made.windows.shape, made.channels) != (shape, 3 if color else 1):
        raise InputError("it is made for other images. Pass on its `windows` and `color`.")
    check_model(made.eval())
    return made


def _is_ours(name: str) -> bool:
    return ":" not in name or find_kind(name, pooled=False) is not OWN


def code_folder(name: str, trusted: Path | None) -> Path:
    """Where to load a model from. A name that was read from a file runs no code unless trusted."""
    if trusted is None and not _is_ours(name):
        raise InputError(
            f"The model {name} is Python code, which a protocol may not run by itself. If you "
            "trust it, add --allow-code."
        )
    return trusted or Path()


def source_hash(name: str | None, trusted: Path | None) -> str:
    """SHA-256 of the file that defines a user's model, whatever its line ends. Empty for ours."""
    if name is None or _is_ours(name):
        return ""
    module = _module(name.rpartition(":")[0], code_folder(name, trusted))
    code = Path(inspect.getfile(module)).read_bytes()
    return hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest()


def _attribute(path: str, folder: Path) -> object:
    place, _, attribute = path.rpartition(":")
    if not place or not attribute.isidentifier():
        raise InputError(
            f"no model has this name. Use {', '.join(POOLED | UNPOOLED)}, a trained one as "
            "pca:FILE.h5, or your own as FILE.py:NAME or PACKAGE.MODULE:NAME."
        )
    module = _module(place, folder)
    if not hasattr(module, attribute):
        raise InputError(f"{place} defines no '{attribute}'. Check the name after the colon.")
    return getattr(module, attribute)


def _module(place: str, folder: Path) -> ModuleType:
    file = (folder / Path(place).expanduser()).resolve() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{file}: no such file. Check the path.")
    # As under `python FILE.py`, it can import its neighbors.
    if (home := str(file.parent if file else folder.resolve())) not in sys.path:
        sys.path.append(home)
    with users_code(f"{place} cannot be imported"):
        if file is None:
            return importlib.import_module(place)
        # Compiled afresh: cached bytecode would miss an edit made within the same second.
        module = ModuleType(f"metamerlab_model_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
        module.__file__, sys.modules[module.__name__] = str(file), module
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        return module


def _make(
    made: object, arguments: list[str], offered: dict[str, object], windows: Windows | None
) -> nn.Module:
    maker = made if callable(made) and not isinstance(made, nn.Module) else None
    parameters = inspect.signature(maker).parameters if maker else {}
    if ("windows" in parameters) != (windows is not None):
        raise InputError(
            "it has no `windows` parameter, so no scaling applies to it. Leave that out."
            if windows
            else "it pools under windows. Give their --scaling."
        )
    if maker:
        keywords = {k: x for k, x in (offered | {"windows": windows}).items() if k in parameters}
        with users_code("it cannot be made"):
            made = maker(*arguments, **keywords)
    if not isinstance(made, nn.Module):
        raise InputError(f"it gives {type(made).__name__}, where a torch.nn.Module is needed.")
    return made
