package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"filippo.io/age"

	"trestle/proto/clusterpb"
)

const sealEnd = "}\n"

// seal wraps lines of JSON in two more, the first with their checksum. One file, unlike two, is replaced as a whole.
func seal(body []byte) []byte {
	return fmt.Appendf(nil, "{\"sha256\": \"%x\", \"backup\":\n%s%s", sha256.Sum256(body), body, sealEnd)
}

func marshalSealed(value any) ([]byte, error) {
	body, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return nil, err
	}
	sealed := seal(append(body, '\n'))
	if len(sealed) > maxManifestBytes {
		return nil, fmt.Errorf("the manifest would take %d bytes; the limit is %d", len(sealed), maxManifestBytes)
	}
	return sealed, nil
}

func unmarshalSealed(name string, sealed []byte, value any) error {
	_, body, _ := bytes.Cut(sealed, []byte("\n"))
	if body = bytes.TrimSuffix(body, []byte(sealEnd)); !bytes.Equal(seal(body), sealed) {
		return damaged("%s does not match its checksum", name)
	}
	var versions struct {
		Format  int    `json:"format"`
		Cluster uint32 `json:"cluster_version"`
	}
	switch err := json.Unmarshal(body, &versions); {
	case versions.Format > format || versions.Cluster > clusterpb.LatestVersion:
		return errTooNew
	case err != nil || versions.Format < firstFormat || json.Unmarshal(body, value) != nil:
		return damaged("%s is not a manifest", name)
	default:
		return nil
	}
}

func writeSealed(ctx context.Context, store Store, name string, value any) error {
	sealed, err := marshalSealed(value)
	if err != nil {
		return err
	}
	return store.Put(ctx, name, sealed)
}

func readSealed(ctx context.Context, store Store, name string, value any) error {
	sealed, err := store.Get(ctx, name, maxManifestBytes)
	if err != nil {
		return err
	}
	return unmarshalSealed(name, sealed, value)
}

func (m *Manifest) write(ctx context.Context, store Store, recipients ...age.Recipient) error {
	if len(recipients) == 0 {
		return writeSealed(ctx, store, manifestName, m)
	}
	content, err := marshalSealed(m)
	if err == nil {
		content, err = encrypt(nil, content, recipients)
	}
	if err != nil {
		return err
	}
	public := m.public()
	public.Index, public.Files, public.Contents = m.Index, m.files(), new(describe(m.ID+"-"+manifestName+encryptedSuffix, content))
	if err := store.Put(ctx, public.Contents.Name, content); err != nil {
		return err
	}
	return public.write(ctx, store)
}

func readManifest(ctx context.Context, store Store) (*Manifest, error) {
	m := new(Manifest)
	if err := readSealed(ctx, store, manifestName, m); err != nil {
		return nil, err
	}
	return m, m.check()
}

// unlock replaces the manifest with the whole one.
func (b *Backup) unlock(ctx context.Context) error {
	content, err := b.read(ctx, *b.Contents)
	if err != nil {
		return err
	}
	if content, err = decrypt(content, b.identities); err != nil {
		return fmt.Errorf("decrypt the backup: %w", err)
	}
	var whole Manifest
	if err := unmarshalSealed(b.Contents.Name, content, &whole); err != nil {
		return err
	}
	if whole.ID != b.ID || whole.ParentID() != b.ParentID() || whole.Contents != nil {
		return damaged("%s is not this backup's", b.Contents.Name)
	}
	b.Manifest = whole
	return b.check()
}

// read returns a file only if it is just as it was written.
func (b *Backup) read(ctx context.Context, file File) ([]byte, error) {
	content, err := b.store.Get(ctx, file.Name, file.Bytes+1)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, damaged("%s is missing from %s", file.Name, b.store)
	case err != nil:
		return nil, err
	case describe(file.Name, content) != file:
		return nil, damaged("%s does not match its checksum, in %s", file.Name, b.store)
	default:
		return content, nil
	}
}
