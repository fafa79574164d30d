"""Gives each weight its name and its place in the model of one device (docs/frameworks.md)."""

from __future__ import annotations

from torch.nn import Module

from gradgate._probe.events import Listener
from gradgate._probe.models import Inventory
from gradgate._probe.shards import marked_places, move
from gradgate._settings import settings
from gradgate._steering.pins.outcome import is_asked_for
from gradgate._steering.placing.declared import declared_places
from gradgate._steering.placing.pairing import Pairing, converted
from gradgate._steering.placing.regrouped import regroup
from gradgate._steering.placing.search import Search
from gradgate._steering.store import store
from gradgate._trace import trace


class PlaceWeights(Listener):
    def begin(self, inventory: Inventory, called: Module | None) -> None:
        marked, known = marked_places(inventory)
        move(inventory, marked)
        declared = declared_places(inventory.weights)
        move(inventory, declared)
        if not (is_asked_for("weights") and settings().replay):
            return
        known |= {place.name for place in declared.values()}
        wholes = store.load_weights("weights")
        if settings().convert:
            regroup(inventory, wholes, converted(settings().convert, inventory, wholes))
            return
        pairing = Pairing(inventory, wholes)
        if not known and (held := pairing.find()):
            regroup(inventory, wholes, held)
            trace.fact("guessed_places", pairing.guessed or None)
            trace.fact("guessed_constants", pairing.guessed_constants or None)
            return
        search = Search(inventory, wholes, known)
        move(inventory, search.places())
        if search.guessed:
            trace.fact("guessed_places", search.guessed)
