"""Statistical estimators that are independent of any network. All but `kernels` need torch."""
