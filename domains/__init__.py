"""The bundled domains, shipped as `oomdp_lang.domains`."""
