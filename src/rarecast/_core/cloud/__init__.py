"""Object storage, such as S3, through obstore."""
