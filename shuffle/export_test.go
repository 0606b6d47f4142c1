package shuffle

func (b Block) Pack() []byte { return new(packer).pack(b) }
