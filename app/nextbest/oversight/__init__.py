"""After go-live: watching a served model, recalibrating it, and comparing two versions."""
