"""Checks `view`: how a state is drawn."""

from dataclasses import dataclass

from oomdp_lang.model.world import World


@dataclass(frozen=True)
class View:
    pass


def check_view(world: World) -> View | None:
    if node := world.declarations.view:
        world.report(node.span, "`view` is not supported yet")
    return None
