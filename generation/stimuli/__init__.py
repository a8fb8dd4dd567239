"""Planning, generating, uploading and measuring the images of studies."""
