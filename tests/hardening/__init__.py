"""Generated models, and an oracle that judges their fits without glmle's solver."""
