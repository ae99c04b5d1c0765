package procfs

// ReserveDescriptors keeps n more of the open-file limit free of held files.
func (f *FS) ReserveDescriptors(n int) { f.root.Reserve(n) }
