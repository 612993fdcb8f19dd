"""The names and files of DCASE 2026 Task 7."""

from __future__ import annotations

CLASSES = ("alarm", "baby", "dog", "engine", "fire", "footsteps", "knock", "phone", "piano", "speech")
SPELLINGS = {"baby_cry": "baby", "dog_bark": "dog", "knocking": "knock", "telephone_ringing": "phone"}
FIRST_DOMAIN = "D1"
SETUP, TRAINING_LIST, TEST_LIST = "evaluation_setup", "development_train.txt", "development_test.txt"
