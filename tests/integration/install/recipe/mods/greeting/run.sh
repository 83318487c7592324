#!/bin/bash
set -e
cp greeting.jinja "$WORKSPACE_DIR/"
echo "user $(id -u), sees $(ls /etc/gb10 2>/dev/null)." >>"$WORKSPACE_DIR/runs"
