package clusterpb

// Done reports whether the node has a key file, and needs only its first key.
func (e *Encryption) Done() bool {
	return e != nil && len(e.NeededKeys)+len(e.SetAsideKeys) == 0
}
