"""The Lark grammar, shipped as `oomdp_lang.grammar`."""
