package transfer

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// ReplaceFile renames last, so that neither a failure nor a power cut leaves a file that looks whole and is not.
// It calls mayWrite both first and last, since the name may be taken in the meantime.
func ReplaceFile(path string, mayWrite func() error, write func(io.Writer) error) error {
	if err := mayWrite(); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := mayWrite(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
