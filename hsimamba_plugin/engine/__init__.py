"""Networks, training and inference. This is the only package that imports torch.

Each subpackage imports only those that follow it: `service`, `training`, `adaptation`,
`inference`, `networks`, `statistics`, `backend`.
"""
