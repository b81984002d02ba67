package datadir

import "encoding/json"

// The keys are public, so the file is not encrypted.
const issuerKeysFile = "issuer-keys.json"

type issuerKeys struct {
	Format int             `json:"format"`
	Stored json.RawMessage `json:"stored"`
}

// IssuerKeys returns what SetIssuerKeys last stored. The issuer has the original, so a file that can't be read counts as none.
func (d *Dir) IssuerKeys() json.RawMessage {
	var file issuerKeys
	_ = d.readJSON(issuerKeysFile, &file)
	return file.Stored
}

// SetIssuerKeys stores the keys that verify bearer tokens.
func (d *Dir) SetIssuerKeys(keys json.RawMessage) error {
	return d.writeJSON(issuerKeysFile, issuerKeys{Format, keys})
}
