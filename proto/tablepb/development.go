package tablepb

// Microsoft's published development account, which UseDevelopmentStorage=true stands for.
// Everyone knows the key, so it protects nothing.
const (
	DevAccount = "devstoreaccount1"
	DevKey     = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)
