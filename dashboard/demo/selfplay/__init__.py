"""The demo's training code. It is copied into the demo's repo, so its imports are relative."""
