package tablecopy

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"trestle/server/internal/restclient"
)

// checkpointLife is how long after its last progress a copy can be resumed.
const checkpointLife = 7 * 24 * time.Hour

// checkpoint says how far the copy of one table has come.
type checkpoint struct {
	Overwrite bool
	// Started is when the first run began to read the table.
	Started, Saved time.Time

	// Witness is the first entity to be copied. Its ETags show that the tables are still the ones that this is about,
	// and not others at the same addresses. TargetETag is empty until it is written, and nothing else is written till then.
	Witness                key
	SourceETag, TargetETag string

	// The target has all the entities before Next, which number Copied.
	Next   restclient.Token
	Copied int64
	Done   bool
}

// checkpointPath is particular to the source, the target and the table. No credential goes into it.
func (j *Job) checkpointPath(t table) string {
	if t.source != t.target {
		return j.progressPath(fmt.Sprintf("%q %q", t.source, t.target)) + ".json"
	}
	return j.progressPath(strings.ToLower(t.source)) + ".json"
}

func (j *Job) progressPath(subject string) string {
	owner := fmt.Appendf(nil, "1 %q %q %q %q %q", j.source.identity(), j.source.keyRange(), j.target.identity(), j.target.keyRange(), subject)
	return filepath.Join(j.options.CheckpointDir, fmt.Sprintf("%x", sha256.Sum256(owner)))
}

// readCheckpoint returns nil if there is none.
func (j *Job) readCheckpoint(t table) (*checkpoint, error) {
	path := j.checkpointPath(t)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	c := new(checkpoint)
	if err == nil {
		err = json.Unmarshal(text, c)
	}
	if err != nil {
		return nil, fmt.Errorf("its checkpoint cannot be read, and --restart ignores it: %w", err)
	}
	return c, nil
}

func (j *Job) saveCheckpoint(t table, c *checkpoint) error {
	c.Saved = time.Now().UTC()
	text, err := json.Marshal(c)
	if err == nil {
		err = replaceFile(j.checkpointPath(t), text)
	}
	if err != nil {
		return fmt.Errorf("save a checkpoint: %w", err)
	}
	return nil
}

// replaceFile leaves the old content or the new after a crash. Either is true, so the rename needs no sync.
func replaceFile(path string, content []byte) error {
	file, err := os.OpenFile(path+temporarySuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

const temporarySuffix = ".new"

func (j *Job) removeCheckpoint(t table) error {
	if err := os.Remove(j.checkpointPath(t)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
