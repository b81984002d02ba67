package router

import (
	"encoding/binary"
	"testing"

	"trestle/proto/entity"
)

// Whoever could match another's fingerprint would be given the entities that the other's transaction returned.
func TestAFingerprintCannotBeForgedAsAChecksumCan(t *testing.T) {
	fingerprintOf := func(value []byte) uint64 {
		insert := entity.Op{Kind: entity.Insert, Entity: entity.Entity{Properties: []entity.Property{{Name: "B", Value: entity.Binary(value)}}}}
		return new(Router).newTransaction("a", Transaction{Token: "t", Tables: []string{"abc"}, Ops: []entity.Op{insert}}).fingerprint
	}
	// In xxHash, the second of these words undoes the first.
	forged := make([]byte, 200)
	binary.LittleEndian.PutUint64(forged[40:], 0x2d1a975e00000000)
	binary.LittleEndian.PutUint64(forged[72:], 0xfb9fe7db392000b7)
	if fingerprintOf(forged) == fingerprintOf(make([]byte, len(forged))) {
		t.Error("two transactions have one fingerprint")
	}
}
