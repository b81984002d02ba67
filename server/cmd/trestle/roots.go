package main

// Mozilla's certificate authorities, for a system that has none of its own, as the image has not.
import _ "golang.org/x/crypto/x509roots/fallback"
