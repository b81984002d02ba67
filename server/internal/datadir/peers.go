package datadir

const peersFile = "peers.json"

type peerList struct {
	Format int      `json:"format"`
	Peers  []string `json:"peers"`
}

// Peers returns what SetPeers last stored. They are only a hint, so a file that can't be read counts as none.
func (d *Dir) Peers() []string {
	var list peerList
	_ = d.readJSON(peersFile, &list)
	return list.Peers
}

// SetPeers stores where the cluster's other nodes were last seen, each as HOST:PORT.
func (d *Dir) SetPeers(peers []string) error { return d.writeJSON(peersFile, peerList{Format, peers}) }
