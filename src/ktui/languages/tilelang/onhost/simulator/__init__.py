"""An interpreter of TileLang's IR, on NumPy. `simulation.py` is the way in; `docs/simulator.md` explains."""
