package cli

import (
	"github.com/spf13/pflag"

	"trestle/proto/clusterpb"
)

const keyFileFlag = "encryption-key-file"

func addKeyFileFlag(flags *pflag.FlagSet, path *string) {
	flags.StringVar(path, keyFileFlag, "", "`FILE` with the key that encrypts the data on disk, and any older ones on later lines; \"openssl rand -hex 32\" makes one")
}

type encryptionView struct {
	Key string `json:"key"`
	// Done is set once the node needs no other key.
	Done         bool   `json:"done"`
	PendingBytes uint64 `json:"pending_bytes"`
	Problem      string `json:"problem"`
}

func viewEncryption(e *clusterpb.Encryption) *encryptionView {
	if e == nil {
		return nil
	}
	return &encryptionView{e.Key, e.Done(), e.PendingBytes, e.Problem}
}
