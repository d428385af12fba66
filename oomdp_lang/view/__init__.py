"""Pictures of states, episodes and policies."""

from oomdp_lang.view.episodes import animate
from oomdp_lang.view.pictures import Picture, picture, pixels, text
from oomdp_lang.view.policy_maps import Maps, maps

__all__ = ["Maps", "Picture", "animate", "maps", "picture", "pixels", "text"]
