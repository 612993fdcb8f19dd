"""The state as a running process sees it: a model, its records, and whatever is wrong with them."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from edge_cl.errors import EdgeError
from edge_cl.learn.records import Record, respelled
from edge_cl.model.bundle import EMBEDDED, Bundle, bundle_path, load_bundle
from edge_cl.model.model import Model
from edge_cl.state.rows import Saved
from edge_cl.state.store import Store, stamp_of


class View:
    """It follows the store. Once it is loaded, no trouble takes away what it knows."""

    def __init__(self, store: Store, named: Model | None, model_of: Callable[[Bundle], Model]) -> None:
        """A `named` model is used in place of the state's own."""
        self._store, self.named, self._model_of = store, named, model_of
        self._models: dict[str, Model] = {}  # the one in use, by its id
        self.saved = Saved()
        self.warnings: tuple[str, ...] = ()
        self._load()

    def refresh(self) -> bool:
        """Whether anything may have changed. It costs two system calls if not."""
        if all(stamp_of(file) == stamp for file, stamp in self._stamps.items()):
            return False
        self._reload()
        return True

    def follow_change(self) -> None:
        """After this process has moved the state to another model, the one that it was given no longer holds."""
        if self.named and self._store.read().model not in ("", self.saved.model, self.named.bundle.id):
            self.named = None
        self._reload()

    def destination(self, model: str | os.PathLike[str] | None) -> Path:
        """The bundle that an update to `model` means. A custom model is left only for one that is named."""
        if not model and self.saved.custom:
            raise EdgeError(
                f"this device runs a custom model, {self.saved.model}; name the bundle to move to, "
                "or leave it for the package's with `edge-cl update embedded`"
            )
        return bundle_path(model or EMBEDDED)

    def records_in(self, saved: Saved) -> list[Record]:
        """For a change that is made with the model in use, which must not take another's place unasked."""
        if saved.model not in ("", self.model.bundle.id) and not self.named:
            if not self._store.bundle(saved.model):
                raise EdgeError(f"nothing was changed: {self._store.missing(saved.model)}")
            raise EdgeError(f"the state has moved to model {saved.model}, so nothing was changed; try again")
        return self._fitting(saved, self.model)

    def _reload(self) -> None:
        try:
            self._load()
        except EdgeError as error:
            self.warnings = (f"Going on with what was learned before: {error}.",)

    def _load(self) -> None:
        store = self._store
        self._stamps = {store.database: stamp_of(store.database)}
        saved = store.read()
        if self.saved.model and not saved.damaged and not self._stamps[store.database]:
            raise EdgeError(f"the state {store.folder} has vanished; put it back, or `edge-cl restore` a backup")
        self.warnings = store.losses(saved)
        if self.saved.model and saved.damaged and not saved.lost <= self.saved.lost:
            return  # what is in memory is more
        model, self.model_file = self._model_for(saved)
        usable = self.named or saved.model == model.bundle.id
        self.records = self._fitting(saved, model) if usable else []
        self.saved, self.model, self._models = saved, model, {model.bundle.id: model}

    def _model_for(self, saved: Saved) -> tuple[Model, Path]:
        """Without the state's own model, the embedded one still hears the factory's sounds."""
        file, bundle = self._store.copy_path(saved.model), None
        if saved.model:
            self._stamps[file] = stamp_of(file)
            bundle = self._store.copy(saved.model)
        if not (model := self.named or self._models.get(saved.model)):
            running = bundle or load_bundle(EMBEDDED)
            model = self._models.get(running.id) or self._model_of(running)
        if saved.model and not bundle:
            other = not self.named and model.bundle.id != saved.model
            lead = "The embedded model runs, with nothing that was learned" if other else "Lessons are at risk"
            self.warnings += (f"{lead}: {self._store.missing(saved.model)}.",)
        return model, file if bundle else EMBEDDED

    def _fitting(self, saved: Saved, model: Model) -> list[Record]:
        """Embeddings mean nothing to another model."""
        if saved.records and saved.model != model.bundle.id:
            raise EdgeError(
                f"the state {self._store.folder} was learned with model {saved.model}, not {model.bundle.id}; "
                "leave out --model, or carry the state over with `edge-cl update BUNDLE`"
            )
        return respelled(saved.records, model.bundle.labels)
