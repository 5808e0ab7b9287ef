"""Live scoring that outlasts its process: what is kept, when, and by which monitor."""
