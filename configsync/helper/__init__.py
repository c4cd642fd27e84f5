"""The file that `tailboard helper` prints. Tailboard itself never imports it."""
