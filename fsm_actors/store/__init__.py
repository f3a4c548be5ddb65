"""Recordings: one file that holds a run, from which it can be resumed or replayed exactly."""

from fsm_actors.store.playback import Diverged
from fsm_actors.store.recording import Recorder, record
from fsm_actors.store.replay import Replay
from fsm_actors.store.resuming import resume

__all__ = ["Diverged", "Recorder", "Replay", "record", "resume"]
