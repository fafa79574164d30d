#!/bin/sh
# Runs a command in a new network namespace, whose loopback starts down.
ip link set lo up && exec "$@"
