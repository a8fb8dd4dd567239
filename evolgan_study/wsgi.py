"""The WSGI application. Each web process imports this once."""

import gc
import os
import sys
from importlib import import_module

import django
from django.conf import settings
from django.urls import get_resolver

from console.services.process_pool import enable_process_pool
from evolgan_core.db.checkpoints import start_checkpoint_thread
from evolgan_study.static_files import collect_static_files

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "evolgan_study.settings")
django.setup(set_prefix=False)
# Before the handler loads WhiteNoise, which indexes the files once.
collect_static_files()
enable_process_pool()
start_checkpoint_thread()
# A thread that holds the write lock releases the GIL at each query, and by default waits up to 5 ms to get it back.
sys.setswitchinterval(0.0005)
# Imported here, because the views need the app registry.
application = import_module("evolgan_study.handler").FastPathHandler()
# Import the views now, rather than during a rater's first request.
get_resolver().check()
# A full garbage collection stops every thread, and would otherwise traverse all the objects that imports created.
gc.collect()
gc.freeze()
if settings.PROLIFIC_API_TOKEN:
    # Imported here, because its models need the app registry.
    import_module("console.prolific.poller").start_poller()
