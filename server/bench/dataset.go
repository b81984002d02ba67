package bench

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"strconv"
	"sync"
)

const (
	// MinEntitySize leaves room for a payload, and MaxEntitySize keeps it within one Binary property.
	MinEntitySize, MaxEntitySize = 256, 64 << 10
	MaxPartitions                = 1_000_000
	MaxEntities                  = 1_000_000_000

	// buckets makes a filtered scan match one preloaded row in a hundred. Other rows are in none of them.
	buckets = 100
	// fixedSize is what Azure's size formula counts besides the text of the keys and the payload's bytes.
	fixedSize = 4 + (8 + 2*len("Bucket") + 4) + (8 + 2*len("Version") + 4) + (8 + 2*len("Label") + 4 + 2*5) + (8 + 2*len("Payload") + 4)
	// noiseBytes is far more than any compressor's window in a store, so payloads that are cut from it don't shrink.
	noiseBytes = 12 << 20
)

var labels = [...]string{"amber", "coral", "green", "ivory", "lilac", "ochre", "olive", "white"}

// noise is the same random bytes in every process, and their base64.
var noise = sync.OnceValues(func() (raw, encoded []byte) {
	raw = make([]byte, noiseBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw) // It never fails.
	return raw, base64.StdEncoding.AppendEncode(nil, raw)
})

// Dataset derives each entity from a number, so that answers can be checked without remembering what was written.
// Preloaded entities are dealt to the partitions in turn.
type Dataset struct {
	// EntitySize is in bytes, by Azure's formula. Entities may be up to two bytes larger.
	EntitySize int `json:"entity_size"`
	Partitions int `json:"partitions"`
}

// record is all that it takes to make or check a row.
type record struct {
	Key
	seed   uint64
	bucket int32
}

// Row returns the nth entity as it is preloaded.
func (d Dataset) Row(n int) Row { return d.row(d.preloaded(n), 0) }

func (d Dataset) preloaded(n int) record {
	return record{Key{partitionKey(n % d.Partitions), padded('r', uint64(n/d.Partitions), 10, 9)}, uint64(n), bucketOf(n)}
}

// added returns the record with a serial number, from 1, that is written during a run. Its key sorts after the
// partition's preloaded ones, at a random position.
func added(partition string, serial uint64) record {
	return record{Key{partition, padded('x', mix(serial), 16, 16)}, serial + MaxEntities, buckets}
}

func bucketOf(n int) int32 { return int32(mix(uint64(n)) % buckets) }

func partitionKey(partition int) string { return padded('p', uint64(partition), 10, 6) }

// rowsIn returns how many of the first entities are in a partition.
func (d Dataset) rowsIn(partition, entities int) int {
	return (entities - partition + d.Partitions - 1) / d.Partitions
}

func (d Dataset) row(r record, version int32) Row {
	raw, encoded := noise()
	// In whole groups of three bytes, a slice of the noise and a slice of its base64 say the same.
	groups := (d.EntitySize - fixedSize - 2*(len(r.Partition)+len(r.Row)) + 2) / 3
	first := int(mix(mix(r.seed)+uint64(version)) % uint64(noiseBytes/3-groups))
	return Row{
		Key: r.Key, Bucket: r.bucket, Version: version, Label: labels[first%len(labels)],
		Payload: raw[3*first : 3*(first+groups)], PayloadBase64: encoded[4*first : 4*(first+groups)],
	}
}

// check compares a row that was read with what was written as that version of the record.
func (d Dataset) check(got *Row, r record) error {
	switch want := d.row(r, got.Version); {
	case got.Key != want.Key:
		return wrong("got entity %.40q, want %q", got.Key, want.Key)
	case got.Bucket != want.Bucket || got.Label != want.Label:
		return wrong("entity %q has Bucket %d and Label %.40q, want %d and %q", want.Key, got.Bucket, got.Label, want.Bucket, want.Label)
	case !bytes.Equal(got.Payload, want.Payload) && !bytes.Equal(got.PayloadBase64, want.PayloadBase64):
		return wrong("entity %q has a Payload that was not written", want.Key)
	default:
		return nil
	}
}

// mix is SplitMix64's step, which scatters numbers and never maps two to one.
func mix(n uint64) uint64 {
	n += 0x9e3779b97f4a7c15
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}

// padded returns a letter and then n, with leading zeros so that keys sort as their numbers do.
func padded(letter byte, n uint64, base, width int) string {
	var scratch [20]byte
	digits := strconv.AppendUint(scratch[:0], n, base)
	text := append(make([]byte, 0, 24), letter)
	text = append(text, "0000000000000000"[:width-len(digits)]...)
	return string(append(text, digits...))
}
