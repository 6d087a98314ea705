"""`truewheel init`: reading a project's old pipeline, and writing the settings, matrices and policy that replace it."""
