"""What trainers print: pairs on a line, blocks, boxes, columns under a header, and bars."""
