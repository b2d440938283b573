import cv2
import numpy as np

THEMES = {  # the page, the bubbles and the text
    "light": ((236, 229, 221), (255, 255, 255), (20, 20, 20)),
    "dark": ((11, 20, 26), (32, 44, 51), (233, 237, 239)),
    "feed": ((255, 255, 255), (255, 255, 255), (15, 20, 25)),
}


def chat(photos, theme="light", width=720, padding=10):
    """A made-up screenshot with messages between the photos, and each photo's top, bottom, left and right."""
    ground, bubble, ink = THEMES[theme]
    page = np.full((260 + sum(len(photo) + 280 for photo in photos), width, 3), ground, np.uint8)
    page[:90] = 7, 94, 84
    cv2.putText(page, "Neighbours", (40, 58), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2, cv2.LINE_AA)
    top, boxes = 130, []
    for photo in photos:
        page[top : top + 130, 24 : width * 3 // 4] = bubble
        for line in range(3):
            corner = 36, top + 36 + 38 * line
            cv2.putText(
                page, "Have you seen this one?", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.9, ink, 2, cv2.LINE_AA
            )
        top, left = top + 170, 24 + padding
        bottom, right = top + len(photo), left + photo.shape[1]
        page[top - padding : bottom + 60, 24 : right + padding] = bubble
        page[top:bottom, left:right] = photo
        cv2.putText(
            page, "Look! 10:42", (left, bottom + 40), cv2.FONT_HERSHEY_SIMPLEX, 0.8, ink, 2, cv2.LINE_AA
        )
        boxes.append((top, bottom, left, right))
        top = bottom + 110
    return page, boxes
