// Views that are computed from a photo's own pixels. Each changes `image`, which is what `canvas` holds.
const VIEWS = {
  async levels(image, canvas) {
    const saved = await new Promise(done => canvas.toBlob(done, "image/jpeg", 0.9));
    const pen = canvas.getContext("2d"), before = image.data;
    pen.drawImage(await createImageBitmap(saved), 0, 0);
    const after = pen.getImageData(0, 0, image.width, image.height).data;
    for (let i = 0; i < before.length; i++) if (i % 4 < 3) before[i] = 20 * Math.abs(before[i] - after[i]);
  },

  noise({ data, width }) {
    const median = (a, b, c) => Math.max(Math.min(a, b), Math.min(Math.max(a, b), c));
    const grey = new Uint8Array(data.length / 4), across = new Uint8Array(grey.length), last = grey.length - 1;
    for (let i = 0; i <= last; i++) grey[i] = (data[4 * i] + 2 * data[4 * i + 1] + data[4 * i + 2] + 2) >> 2;
    for (let i = 0; i <= last; i++) across[i] = median(grey[Math.max(i - 1, 0)], grey[i], grey[Math.min(i + 1, last)]);
    for (let i = 0; i <= last; i++) {
      const smooth = median(across[i < width ? i : i - width], across[i], across[i + width > last ? i : i + width]);
      data[4 * i] = data[4 * i + 1] = data[4 * i + 2] = 128 + 20 * (grey[i] - smooth);
    }
  },
};

async function computed(view, address) {
  const bytes = atob(address.slice(address.indexOf(",") + 1)), file = new Uint8Array(bytes.length);
  for (let i = 0; i < bytes.length; i++) file[i] = bytes.charCodeAt(i);
  const photo = await createImageBitmap(new Blob([file]), { colorSpaceConversion: "none" });
  const canvas = Object.assign(document.createElement("canvas"), { width: photo.width, height: photo.height });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  pen.drawImage(photo, 0, 0);
  const image = pen.getImageData(0, 0, photo.width, photo.height);
  await VIEWS[view](image, canvas);
  pen.putImageData(image, 0, 0);
  return URL.createObjectURL(await new Promise(done => canvas.toBlob(done)));
}
