"""Large deflection of a hyperelastic cantilever: bilinear finite elements, load steps and Newton's method."""
import hashlib

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.linalg import spsolve

NX, NY, LENGTH, HEIGHT = 32, 6, 8.0, 1.0
YOUNG, POISSON, LOAD, STEPS = 1000.0, 0.3, 2.0, 5
LAME, SHEAR = YOUNG * POISSON / (1 + POISSON) / (1 - 2 * POISSON), YOUNG / 2 / (1 + POISSON)
D = np.array([[LAME + 2 * SHEAR, LAME, 0], [LAME, LAME + 2 * SHEAR, 0], [0, 0, SHEAR]])
GAUSS = [(a / np.sqrt(3), b / np.sqrt(3)) for a in (-1, 1) for b in (-1, 1)]


def shape_gradients(xi, eta):
    return 0.25 * np.array([[eta - 1, 1 - eta, 1 + eta, -1 - eta], [xi - 1, -1 - xi, 1 + xi, 1 - xi]])


def element(coordinates, displacement):
    stiffness, force = np.zeros((8, 8)), np.zeros(8)
    for xi, eta in GAUSS:
        local = shape_gradients(xi, eta)
        jacobian = local @ coordinates
        volume = np.linalg.det(jacobian)
        dN = np.linalg.solve(jacobian, local)
        F = np.eye(2) + (dN @ displacement).T
        E = 0.5 * (F.T @ F - np.eye(2))
        stress = D @ np.array([E[0, 0], E[1, 1], 2 * E[0, 1]])
        B = np.zeros((3, 8))
        for i in range(2):
            B[0, i::2] = F[i, 0] * dN[0]
            B[1, i::2] = F[i, 1] * dN[1]
            B[2, i::2] = F[i, 0] * dN[1] + F[i, 1] * dN[0]
        S = np.array([[stress[0], stress[2]], [stress[2], stress[1]]])
        stiffness += (B.T @ D @ B + np.kron(dN.T @ S @ dN, np.eye(2))) * volume
        force += B.T @ stress * volume
    return stiffness, force


def assemble(nodes, elements, u):
    rows, columns, values, internal = [], [], [], np.zeros(u.size)
    for connectivity in elements:
        dofs = np.column_stack([2 * connectivity, 2 * connectivity + 1]).ravel()
        stiffness, force = element(nodes[connectivity], u[dofs].reshape(4, 2))
        internal[dofs] += force
        rows.append(np.repeat(dofs, 8))
        columns.append(np.tile(dofs, 8))
        values.append(stiffness.ravel())
    matrix = coo_matrix((np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))))
    return matrix.tocsr(), internal


def main():
    x, y = np.meshgrid(np.linspace(0, LENGTH, NX + 1), np.linspace(0, HEIGHT, NY + 1))
    nodes = np.column_stack([x.ravel(), y.ravel()])
    corners = [j * (NX + 1) + i for j in range(NY) for i in range(NX)]
    elements = np.array([[n, n + 1, n + NX + 2, n + NX + 1] for n in corners])
    clamped, tip = np.where(nodes[:, 0] == 0)[0], np.where(nodes[:, 0] == LENGTH)[0]
    free = np.setdiff1d(np.arange(nodes.size), np.concatenate([2 * clamped, 2 * clamped + 1]))
    u, external, iterations = np.zeros(nodes.size), np.zeros(nodes.size), 0
    for step in range(1, STEPS + 1):
        external[2 * tip + 1] = -LOAD * step / STEPS / len(tip)
        for _ in range(20):
            matrix, internal = assemble(nodes, elements, u)
            residual = (external - internal)[free]
            if np.linalg.norm(residual) < 1e-6:
                break
            u[free] += spsolve(matrix[free][:, free].tocsc(), residual)
            iterations += 1
    print(iterations, repr(float(u[2 * tip + 1].mean())), hashlib.sha256(u.tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
