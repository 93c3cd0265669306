"""Finds libcox, and gives ctypes the prototypes of cox.h."""

from __future__ import annotations

import ctypes
import os
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from ._errors import Error

ActionFn = CFUNCTYPE(None, c_void_p)
HandlerFn = CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)
PackFn = CFUNCTYPE(c_int, c_void_p, c_int64)
UnpackFn = CFUNCTYPE(c_int, c_void_p, c_int64, c_size_t)
MovedFn = CFUNCTYPE(None, c_void_p, c_int64, c_int, c_int)

_TILE = (c_char_p, c_void_p, c_int, c_int, c_int, c_double, c_double, c_double, c_double)

# The result, and then the arguments.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cox_init": (c_int,),
    "cox_opt_out": (None,),
    "cox_finish": (None,),
    "cox_step": (c_int,),
    "cox_step_count": (c_int64,),
    "cox_rank": (c_int,),
    "cox_rank_count": (c_int,),
    "cox_last_error": (c_char_p,),
    "cox_param_double": (c_int, c_char_p, c_void_p, c_double, c_double),
    "cox_param_int64": (c_int, c_char_p, c_void_p, c_int64, c_int64),
    "cox_param_bool": (c_int, c_char_p, c_void_p),
    "cox_param_choice": (c_int, c_char_p, c_void_p, c_char_p),
    "cox_param_text": (c_int, c_char_p, c_void_p, c_size_t),
    "cox_describe": (c_int, c_char_p, c_char_p),
    "cox_action": (c_int, c_char_p, c_char_p, ActionFn, c_void_p),
    "cox_arg_double": (c_double, c_char_p),
    "cox_arg_int": (c_int64, c_char_p),
    "cox_arg_text": (c_char_p, c_char_p),
    "cox_arg_ints": (c_size_t, c_char_p, c_void_p),
    "cox_arg_region": (c_size_t, c_char_p, c_void_p),
    "cox_reply_data": (c_int, c_char_p, c_size_t),
    "cox_refuse": (c_int, c_char_p),
    "cox_reply_later": (c_int64,),
    "cox_reply_to": (c_int, c_int64, c_char_p, c_size_t),
    "cox_ccs_handler": (c_int, c_char_p, HandlerFn, c_void_p, c_int),
    "cox_read_only": (c_int, c_char_p),
    "cox_series": (None, c_char_p, c_double, c_int),
    "cox_progress": (None, c_double),
    "cox_status": (None, c_char_p),
    "cox_watched": (c_bool, c_char_p),
    "cox_field": (None, *_TILE),
    "cox_field_float": (None, *_TILE),
    "cox_particles": (None, c_char_p, c_size_t, c_void_p, c_void_p, c_void_p, c_void_p, c_size_t),
    "cox_on_redraw": (None, ActionFn, c_void_p),
    "cox_publish": (c_int, c_char_p, c_char_p, c_size_t),
    "cox_publish_gathered": (c_int, c_char_p, c_char_p, c_size_t),
    "cox_waiting": (None, c_bool),
    "cox_queue_length": (None, c_int64),
    "cox_panel": (c_int, c_char_p),
    "cox_panel_file": (c_int, c_char_p),
    "cox_objects": (c_int, PackFn, UnpackFn, MovedFn, c_void_p),
    "cox_pack": (c_int, c_char_p, c_size_t),
    "cox_unpack": (c_int, c_void_p, c_size_t),
    "cox_object_add": (c_int, c_int64),
    "cox_object_remove": (c_int, c_int64),
    "cox_object_begin": (None, c_int64),
    "cox_object_end": (None,),
    "cox_object_cost": (None, c_int64, c_double),
    "cox_balance_above": (c_int, c_double),
}


def _open() -> ctypes.CDLL:
    """A copy that an extension module has loaded comes first, since a process has one seat."""
    name = "libcox.so.1"
    places = [
        (name, os.RTLD_NOLOAD),
        (os.environ.get("COX_LIBRARY"), 0),
        (os.path.join(os.path.dirname(__file__), name), 0),
        (name, 0),
    ]
    for path, mode in places:
        try:
            if path:
                return ctypes.CDLL(path, mode)
        except OSError:
            continue
    raise Error(f"cannot load {name}", "ENOENT", "set COX_LIBRARY to its path")


def load() -> ctypes.CDLL:
    library = _open()
    for name, (result, *arguments) in PROTOTYPES.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = arguments
    return library


def to_c(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def from_c(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
