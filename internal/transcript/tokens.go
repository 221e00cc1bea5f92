package transcript

import "slices"

const (
	bytesPerToken = 4
	// mediaTokens is about what providers count for a picture, whatever its size in bytes.
	mediaTokens = 1000
	// mediaBlock is longer than any word, so a whole one of base64 is part of a file.
	mediaBlock = 4 << 10
)

// Tokens estimates the size of the prompt. It is rough on purpose: the gate
// corrects it from real usage.
func (b Body) Tokens() int {
	text, files := 0, 0
	for _, piece := range slices.Concat([][]byte{b.before, b.after}, b.messages) {
		inFile := false
		for block := range slices.Chunk(piece, mediaBlock) {
			wasInFile := inFile
			if inFile = len(block) == mediaBlock && !slices.ContainsFunc(block, outsideBase64); !inFile {
				text += len(block)
			} else if !wasInFile {
				files++
			}
		}
	}
	return text/bytesPerToken + files*mediaTokens
}

// outsideBase64 allows for the URL alphabet, and for encoders that escape a slash.
func outsideBase64(c byte) bool {
	return (c|0x20 < 'a' || c|0x20 > 'z') && (c < '/' || c > '9') && c != '+' && c != '-' && c != '_' && c != '\\'
}
