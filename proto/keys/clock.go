package keys

// Clock is the key of what the node last took for the time.
func Clock() []byte { return []byte{nodePrefix, 'c'} }
