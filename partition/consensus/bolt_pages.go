package consensus

import (
	"encoding/binary"
	"errors"
	"os"

	"go.etcd.io/bbolt"
)

// Bolt trusts its pages, and one flipped bit can make it follow them in a circle until memory runs out. Its own check
// has the same trust. So the tree is walked here first, for its shape alone.
//
//	page           = id (8 bytes) · kind (2) · elements (2) · further pages (4) · element... · keys and values
//	branch element = key's offset (4) · key's length (4) · child page (8)
//	leaf element   = flags (4) · key's offset (4) · key's length (4) · value's length (4)
//	bucket's value = root page (8) · sequence (8) · a leaf page, if the root is 0
const (
	boltHeaderBytes = 16
	boltBranch      = 1
	boltLeaf        = 2
	boltBucketFlag  = 1
)

var errBoltTree = errors.New("its pages do not form a tree")

type boltPages struct {
	file             *os.File
	pageBytes, pages uint64
	seen             map[uint64]bool
}

// checkBoltPages panics, as Bolt would, at an offset that lies outside its page.
func checkBoltPages(path string) error {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return db.View(func(tx *bbolt.Tx) error {
		pageBytes := uint64(db.Info().PageSize)
		tree := &boltPages{file, pageBytes, uint64(tx.Size()) / pageBytes, make(map[uint64]bool)}
		return tree.visit(uint64(tx.Cursor().Bucket().Root()))
	})
}

func (b *boltPages) visit(id uint64) error {
	header := make([]byte, boltHeaderBytes)
	if id >= b.pages || b.seen[id] {
		return errBoltTree
	}
	b.seen[id] = true
	if _, err := b.file.ReadAt(header, int64(id*b.pageBytes)); err != nil {
		return err
	}
	pages := 1 + uint64(binary.NativeEndian.Uint32(header[12:]))
	if id+pages > b.pages {
		return errBoltTree
	}
	page := make([]byte, pages*b.pageBytes)
	if _, err := b.file.ReadAt(page, int64(id*b.pageBytes)); err != nil {
		return err
	}
	return b.checkPage(page)
}

func (b *boltPages) checkPage(page []byte) (err error) {
	kind, elements := binary.NativeEndian.Uint16(page[8:]), int(binary.NativeEndian.Uint16(page[10:]))
	if kind != boltLeaf && (kind != boltBranch || elements == 0) {
		return errBoltTree
	}
	for i := 1; i <= elements && err == nil; i++ {
		element := page[i*boltHeaderBytes:]
		field := func(n int) uint64 { return uint64(binary.NativeEndian.Uint32(element[4*n:])) }
		if kind == boltBranch {
			err = b.visit(binary.NativeEndian.Uint64(element[8:]))
			continue
		}
		switch value := element[field(1)+field(2):][:field(3)]; {
		case field(0)&boltBucketFlag == 0:
		case binary.NativeEndian.Uint64(value) != 0:
			err = b.visit(binary.NativeEndian.Uint64(value))
		default:
			err = b.checkPage(value[boltHeaderBytes:])
		}
	}
	return err
}
