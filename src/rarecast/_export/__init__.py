"""A model as an ONNX graph or an SQL query, from raw columns to the decision."""
