"""Tasks that executor tests send to workers, which must be able to import them."""

import os
import time


def add_the_answer(number, ask):
    return number + ask(number)


def fail(message, ask):
    raise KeyError(message)


def die_if_told(code, ask):
    if ask(os.getpid()):
        os._exit(code)
    return "survived"


def hang(_, ask):
    ask(os.getpid())
    time.sleep(600)
