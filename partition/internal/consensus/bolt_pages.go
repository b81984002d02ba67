package consensus

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"os"
)

// Bolt trusts its pages. One flipped bit can make it follow them in a circle until memory runs out, or write far beyond
// the file's end, and its own check has the same trust. So the pages are walked here first, for their shape alone.
//
//	page           = id (8 bytes) · kind (2) · elements (2) · further pages (4) · content
//	meta           = magic and version (8) · page size (4) · flags (4) · root (8) · sequence (8) · freelist (8) · pages (8) · transaction (8) · FNV-1a (8)
//	branch element = key's offset (4) · key's length (4) · child page (8)
//	leaf element   = flags (4) · key's offset (4) · key's length (4) · value's length (4)
//	bucket's value = root page (8) · sequence (8) · a leaf page, if the root is 0
//	freelist       = page (8)..., after their number if that is too large for the header
const (
	boltHeaderBytes = 16
	boltMetaBytes   = 64
	boltMetaPages   = 2

	boltBranch     = 0x01
	boltLeaf       = 0x02
	boltFreelist   = 0x10
	boltBucketFlag = 1
	boltManyFree   = 0xffff
)

var (
	errBoltPages = errors.New("its pages do not fit together")
	boltOrder    = binary.NativeEndian
)

type boltPages struct {
	file             *os.File
	pageBytes, pages uint64
	seen             map[uint64]bool
}

// checkBoltPages panics, as Bolt would, at an offset that lies outside its page. Nothing may write to the file meanwhile.
func checkBoltPages(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	meta, err := newestMeta(file)
	if err != nil {
		return err
	}
	b := &boltPages{file, uint64(boltOrder.Uint32(meta[8:])), boltOrder.Uint64(meta[40:]), make(map[uint64]bool)}
	if b.pages*b.pageBytes > uint64(info.Size()) {
		return errBoltPages
	}
	if err := b.visit(boltOrder.Uint64(meta[16:]), b.checkNode); err != nil {
		return err
	}
	return b.visit(boltOrder.Uint64(meta[32:]), b.checkFreelist)
}

// newestMeta returns the one of the two that Bolt would use.
func newestMeta(file *os.File) (newest []byte, err error) {
	pageBytes := int64(os.Getpagesize())
	for page := range int64(boltMetaPages) {
		meta, hash := make([]byte, boltMetaBytes), fnv.New64a()
		if _, err := file.ReadAt(meta, page*pageBytes+boltHeaderBytes); err != nil {
			return nil, err
		}
		if hash.Write(meta[:56]); hash.Sum64() == boltOrder.Uint64(meta[56:]) && (newest == nil || boltOrder.Uint64(meta[48:]) > boltOrder.Uint64(newest[48:])) {
			newest, pageBytes = meta, int64(boltOrder.Uint32(meta[8:]))
		}
	}
	if newest == nil {
		return nil, errBoltPages
	}
	return newest, nil
}

// claim fails unless a page exists and has no other use.
func (b *boltPages) claim(id uint64) error {
	if id < boltMetaPages || id >= b.pages || b.seen[id] {
		return errBoltPages
	}
	b.seen[id] = true
	return nil
}

func (b *boltPages) visit(id uint64, check func(page []byte) error) error {
	header := make([]byte, boltHeaderBytes)
	if err := b.claim(id); err != nil {
		return err
	}
	if _, err := b.file.ReadAt(header, int64(id*b.pageBytes)); err != nil {
		return err
	}
	further := uint64(boltOrder.Uint32(header[12:]))
	for next := range further {
		if err := b.claim(id + 1 + next); err != nil {
			return err
		}
	}
	page := make([]byte, (1+further)*b.pageBytes)
	if _, err := b.file.ReadAt(page, int64(id*b.pageBytes)); err != nil {
		return err
	}
	if boltOrder.Uint64(page) != id {
		return errBoltPages
	}
	return check(page)
}

func (b *boltPages) checkNode(page []byte) (err error) {
	kind, elements := boltOrder.Uint16(page[8:]), int(boltOrder.Uint16(page[10:]))
	if kind != boltLeaf && (kind != boltBranch || elements == 0) {
		return errBoltPages
	}
	for i := 1; i <= elements && err == nil; i++ {
		element := page[i*boltHeaderBytes:]
		field := func(n int) uint64 { return uint64(boltOrder.Uint32(element[4*n:])) }
		if kind == boltBranch {
			err = b.visit(boltOrder.Uint64(element[8:]), b.checkNode)
			continue
		}
		switch value := element[field(1)+field(2):][:field(3)]; {
		case field(0)&boltBucketFlag == 0:
		case boltOrder.Uint64(value) != 0:
			err = b.visit(boltOrder.Uint64(value), b.checkNode)
		default:
			err = b.checkNode(value[boltHeaderBytes:])
		}
	}
	return err
}

func (b *boltPages) checkFreelist(page []byte) (err error) {
	free, ids := uint64(boltOrder.Uint16(page[10:])), page[boltHeaderBytes:]
	if boltOrder.Uint16(page[8:]) != boltFreelist {
		return errBoltPages
	}
	if free == boltManyFree {
		free, ids = boltOrder.Uint64(ids), ids[8:]
	}
	for i := uint64(0); i < free && err == nil; i++ {
		err = b.claim(boltOrder.Uint64(ids[8*i:]))
	}
	return err
}
