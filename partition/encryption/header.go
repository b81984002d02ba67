package encryption

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
)

// header says how a file is encrypted. It is empty for a plain one.
//
//	header = magic · key's id (8 bytes) · salt (32) · CRC-32 of all that
type header []byte

const (
	magic       = "trestle\x00enc\x01"
	saltBytes   = 32
	saltAt      = len(magic) + idBytes
	checksumAt  = saltAt + saltBytes
	headerBytes = checksumAt + crc32.Size
)

func newHeader(id string) header {
	if id == Plain {
		return nil
	}
	h := append(always(hex.AppendDecode([]byte(magic), []byte(id))), make([]byte, saltBytes)...)
	rand.Read(h[saltAt:])
	return binary.BigEndian.AppendUint32(h, crc32.ChecksumIEEE(h))
}

// parseHeader takes a header that is torn or damaged for none, so it can't pass for that of another key.
// The file then reads as noise, and the seals and checksums know whether any of it mattered.
func parseHeader(start []byte) header {
	if len(start) != headerBytes || !bytes.HasPrefix(start, []byte(magic)) ||
		crc32.ChecksumIEEE(start[:checksumAt]) != binary.BigEndian.Uint32(start[checksumAt:]) {
		return nil
	}
	return start
}

func readHeader(file io.ReaderAt) (header, error) {
	start := make([]byte, headerBytes)
	n, err := file.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return parseHeader(start[:n]), nil
}

func (h header) keyID() string {
	if len(h) == 0 {
		return Plain
	}
	return hex.EncodeToString(h[len(magic):saltAt])
}

func (h header) size() int64 { return int64(len(h)) }

// block returns the cipher with the file's own key, or nil for a plain file. k must have the key that the header names.
func (k *Keys) block(h header, purpose string) cipher.Block {
	if len(h) == 0 {
		return nil
	}
	return always(aes.NewCipher(derive(k.secret(h.keyID()), h[saltAt:checksumAt], purpose)))
}

// Stream encrypts the content of one file. The zero Stream leaves it plain.
type Stream struct {
	header
	block cipher.Block
}

// NewTemporaryStream returns a Stream whose key is never stored.
func NewTemporaryStream() Stream {
	key := make([]byte, keyBytes)
	rand.Read(key)
	return Stream{block: always(aes.NewCipher(key))}
}

func (k *Keys) stream(h header) Stream { return Stream{h, k.block(h, streamPurpose)} }

func (k *Keys) newStream() Stream { return k.stream(newHeader(k.First())) }

// XOR encrypts or decrypts, in place, the part of the content that begins at an offset.
func (s Stream) XOR(p []byte, offset int64) {
	if s.block == nil {
		return
	}
	var counter [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	ctr := cipher.NewCTR(s.block, counter[:])
	skipped := counter[:offset%aes.BlockSize]
	ctr.XORKeyStream(skipped, skipped)
	ctr.XORKeyStream(p, p)
}
